// Floating-point arithmetic and conversions. Nothing approximate is known here, and neither is a
// sum or product without `.rn`, which the assembler would be free to fuse.
#include <limits>

#include "ptx/opcode.h"

namespace standin {
namespace {

template <class T>
using Working = std::conditional_t<std::is_same_v<T, float>, float, double>;

// Below double precision, the hardware makes only one NaN.
template <class T>
T rounded(Working<T> value) {
  if constexpr (std::is_same_v<T, float>)
    if (value != value) return from_word<float>(0x7FFFFFFF);
  return T(value);
}

template <class T>
T add(T a, T b) {
  return rounded<T>(a + b);
}
template <class T>
T subtract(T a, T b) {
  return rounded<T>(a - b);
}
template <class T>
T multiply(T a, T b) {
  return rounded<T>(a * b);
}
template <class T>
T divide(T a, T b) {
  return rounded<T>(a / b);
}
template <class T>
T reciprocal(T a) {
  return rounded<T>(1 / a);
}
template <class T>
T negate(T a) {
  return rounded<T>(-a);
}
template <class T>
T absolute(T a) {
  return rounded<T>(std::fabs(Working<T>(a)));
}
template <class T>
T root(T a) {
  return rounded<T>(std::sqrt(Working<T>(a)));
}

template <class T>
T fused(T a, T b, T c) {
  return rounded<T>(std::fma(Working<T>(a), Working<T>(b), Working<T>(c)));
}

template <class T>
Word copy_sign(T sign, T size) {
  constexpr Word bit = Word{1} << (8 * sizeof(T) - 1);
  return (to_word(sign) & bit) | (to_word(size) & ~bit);
}

template <class T>
T extreme(T a, T b, Mode greatest) {
  if (a != a) return rounded<T>(b);
  if (b != b) return a;
  bool lower = a == b ? std::signbit(Working<T>(a)) : a < b;
  return lower != bool(greatest.value) ? a : b;
}

enum Rounding { nearest, toward_zero, down, up, keep_fraction };

double whole(double value, unsigned rounding) {
  switch (rounding) {
    case nearest: return std::nearbyint(value);
    case toward_zero: return std::trunc(value);
    case down: return std::floor(value);
    case up: return std::ceil(value);
    default: return value;
  }
}

template <class To, class From>
To convert(From value, Mode rounding) {
  if constexpr (std::is_integral_v<From>) {
    if constexpr (std::is_same_v<To, Half>)
      return Half(double(value));
    else
      return To(value);
  } else if constexpr (std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (value != value)
      return sizeof(From) == 8 || sizeof(To) == 8 ? To(Word{1} << (8 * sizeof(To) - 1)) : 0;
    double exact = whole(value, rounding.value);
    return exact <= double(Limits::min())   ? Limits::min()
           : exact >= double(Limits::max()) ? Limits::max()
                                            : To(exact);
  } else {
    return rounded<To>(Working<To>(whole(value, rounding.value)));
  }
}

template <class To>
Handler conversion_from(Type source) {
  return for_number(source,
                    [](auto from) -> Handler { return lanewise<convert<To, decltype(from)>>; });
}

}  // namespace

Handler decode_float(Opcode& opcode, Instruction& instruction) {
  auto name = opcode.name;
  Type type = opcode.type;
  if (type.kind != 'f') return nullptr;
  if (name == "neg") return for_float(type, LANEWISE(negate));
  if (name == "abs") return for_float(type, LANEWISE(absolute));
  if (name == "copysign") return for_float(type, LANEWISE(copy_sign));
  if (name == "min" || name == "max") {
    instruction.mode = name == "max";
    return for_float(type, LANEWISE(extreme));
  }
  if (!opcode.take("rn")) return nullptr;
  if (name == "add") return for_float(type, LANEWISE(add));
  if (name == "sub") return for_float(type, LANEWISE(subtract));
  if (name == "mul") return for_float(type, LANEWISE(multiply));
  if (name == "div") return for_float(type, LANEWISE(divide));
  if (name == "rcp") return for_float(type, LANEWISE(reciprocal));
  if (name == "sqrt") return for_float(type, LANEWISE(root));
  if (name == "fma") return for_float(type, LANEWISE(fused));
  return nullptr;
}

Handler decode_conversion(Opcode& opcode, Instruction& instruction) {
  Type to = opcode.type, from = opcode.source;
  int rounding = from.kind == 'f' ? opcode.take_one({"rni", "rzi", "rmi", "rpi"}) : -1;
  if (from.kind == 'f' && to.kind != 'f' && rounding < 0) return nullptr;
  bool inexact = to.kind == 'f' && (from.kind != 'f' || from.bits > to.bits);
  if (inexact && !opcode.take("rn")) return nullptr;
  instruction.mode = rounding < 0 ? keep_fraction : rounding;
  return for_number(to, [&](auto value) { return conversion_from<decltype(value)>(from); });
}

}  // namespace standin
