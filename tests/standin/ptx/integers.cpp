#include "ptx/opcode.h"

namespace standin {
namespace {

template <class T>
constexpr unsigned width = 8 * sizeof(T);
template <class T>
using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;

Word low_bits(unsigned count) { return count >= 64 ? ~Word{0} : (Word{1} << count) - 1; }

// Whoever reads a register ignores the bits beyond its type, so these serve every width.
Word add(Word a, Word b) { return a + b; }
Word subtract(Word a, Word b) { return a - b; }
Word negate(Word a) { return -a; }
Word multiply(Word a, Word b) { return a * b; }
Word multiply_add(Word a, Word b, Word c) { return a * b + c; }
Word both(Word a, Word b) { return a & b; }
Word either(Word a, Word b) { return a | b; }
Word differing(Word a, Word b) { return a ^ b; }
Word invert(Word a) { return ~a; }
Word shift_left(Word a, uint32_t count) { return count >= 64 ? 0 : a << count; }

template <class T>
Word multiply_wide(T a, T b) {
  return Word(a) * Word(b);
}
template <class T>
Word multiply_wide_add(T a, T b, Word c) {
  return Word(a) * Word(b) + c;
}
template <class T>
T multiply_high(T a, T b) {
  return Wide<T>(a) * b >> width<T>;
}
template <class T>
T multiply_high_add(T a, T b, Word c) {
  return multiply_high(a, b) + c;
}
template <class T>
T minimum(T a, T b) {
  return std::min(a, b);
}
template <class T>
T maximum(T a, T b) {
  return std::max(a, b);
}
template <class T>
T absolute(T a) {
  return a < T(1) ? -Word(a) : Word(a);
}
template <class T>
T shift_right(T a, uint32_t count) {
  return Wide<T>(a) >> std::min(count, 64u);
}
template <class T>
Word ones(T a) {
  return __builtin_popcountll(a);
}
template <class T>
Word leading_zeros(T a) {
  return a ? __builtin_clzll(a) - 64 + width<T> : width<T>;
}

template <class T>
T divide(T a, T b) {
  if (std::is_signed_v<T> && b == T(-1)) return -Word(a);
  return b ? a / b : T(garbage);
}

template <class T>
T modulo(T a, T b) {
  if (std::is_signed_v<T> && b == T(-1)) return 0;
  return b ? a % b : T(garbage);
}

template <class T>
Word reverse(T a) {
  Word reversed = 0;
  for (unsigned k = 0; k < width<T>; ++k) reversed = reversed << 1 | (a >> k & 1);
  return reversed;
}

template <class T>
uint32_t find_top(T a, Mode as_shift) {
  Word bits = std::is_signed_v<T> && int64_t(a) < 0 ? ~Word(a) : Word(a);
  if (!bits) return ~0u;
  unsigned top = 63 - __builtin_clzll(bits);
  return as_shift.value ? width<T> - 1 - top : top;
}

template <class T>
T extract(T a, uint8_t position, uint8_t length) {
  if (!length) return 0;
  Word field = shift_right(a, position) & low_bits(length);
  bool negative = std::is_signed_v<T> && field >> (std::min<unsigned>(length, 64) - 1) & 1;
  return negative ? field | ~low_bits(length) : field;
}

Word insert(Word field, Word base, uint8_t position, uint8_t length) {
  Word place = shift_left(low_bits(length), position);
  return (base & ~place) | (shift_left(field, position) & place);
}

uint32_t permute(uint32_t a, uint32_t b, uint32_t selectors) {
  Word bytes = Word{b} << 32 | a;
  uint32_t result = 0;
  for (unsigned k = 0; k < 4; ++k, selectors >>= 4) {
    uint8_t byte = bytes >> 8 * (selectors & 7);
    if (selectors & 8) byte = byte & 0x80 ? 0xFF : 0;
    result |= uint32_t{byte} << 8 * k;
  }
  return result;
}

template <bool left>
uint32_t funnel(uint32_t low, uint32_t high, uint32_t count, Mode clamps) {
  count = clamps.value ? std::min(count, 32u) : count & 31;
  Word joined = Word{high} << 32 | low;
  return left ? joined << count >> 32 : joined >> count;
}

enum Carrying { subtracts = 1, takes_carry = 2, gives_carry = 4 };

template <class T>
void add_with_carry(Warp& warp, const Instruction& instruction, Mask mask) {
  using Unsigned = std::make_unsigned_t<T>;
  each_lane(mask, [&](unsigned lane) {
    unsigned __int128 a = Unsigned(warp[instruction.operands[1]][lane]);
    unsigned __int128 b = Unsigned(warp[instruction.operands[2]][lane]);
    if (instruction.mode & takes_carry) b += warp[carry][lane] & 1;
    auto sum = instruction.mode & subtracts ? a - b : a + b;
    warp[instruction.operands[0]][lane] = Word(sum);
    if (instruction.mode & gives_carry) warp[carry][lane] = sum >> width<T> & 1;
  });
}

Handler decode_product(Opcode& opcode) {
  bool adds = opcode.name == "mad";
  Type type = opcode.type;
  if (opcode.take("lo")) return adds ? lanewise<multiply_add> : lanewise<multiply>;
  if (opcode.take("hi"))
    return adds ? for_integer(type, LANEWISE(multiply_high_add))
                : for_integer(type, LANEWISE(multiply_high));
  if (opcode.take("wide"))
    return adds ? for_integer(type, LANEWISE(multiply_wide_add))
                : for_integer(type, LANEWISE(multiply_wide));
  return nullptr;
}

}  // namespace

Handler decode_integer(Opcode& opcode, Instruction& instruction) {
  auto name = opcode.name;
  Type type = opcode.type;
  if (!type.kind || type.kind == 'f') return nullptr;
  if (name == "add" || name == "sub" || name == "addc" || name == "subc") {
    instruction.mode = (name[0] == 's') * subtracts | (name.back() == 'c') * takes_carry |
                       opcode.take("cc") * gives_carry;
    if (instruction.mode > subtracts) return for_integer(type, HANDLER(add_with_carry));
    return name == "add" ? lanewise<add> : lanewise<subtract>;
  }
  if (name == "mul" || name == "mad") return decode_product(opcode);
  if (name == "neg") return lanewise<negate>;
  if (name == "and") return lanewise<both>;
  if (name == "or") return lanewise<either>;
  if (name == "xor") return lanewise<differing>;
  if (name == "not") return lanewise<invert>;
  if (name == "shl") return lanewise<shift_left>;
  if (name == "shr") return for_integer(type, LANEWISE(shift_right));
  if (name == "div") return for_integer(type, LANEWISE(divide));
  if (name == "rem") return for_integer(type, LANEWISE(modulo));
  if (name == "min") return for_integer(type, LANEWISE(minimum));
  if (name == "max") return for_integer(type, LANEWISE(maximum));
  if (name == "abs") return for_integer(type, LANEWISE(absolute));
  if (name == "popc") return for_integer(type, LANEWISE(ones));
  if (name == "clz") return for_integer(type, LANEWISE(leading_zeros));
  if (name == "brev") return for_integer(type, LANEWISE(reverse));
  if (name == "bfe") return for_integer(type, LANEWISE(extract));
  if (name == "bfi") return lanewise<insert>;
  if (name == "prmt") return lanewise<permute>;
  if (name == "bfind") {
    instruction.mode = opcode.take("shiftamt");
    return for_integer(type, LANEWISE(find_top));
  }
  if (name == "shf") {
    int left = opcode.take_one({"r", "l"}), clamps = opcode.take_one({"wrap", "clamp"});
    if (left < 0 || clamps < 0) return nullptr;
    instruction.mode = clamps;
    return left ? lanewise<funnel<true>> : lanewise<funnel<false>>;
  }
  return nullptr;
}

}  // namespace standin
