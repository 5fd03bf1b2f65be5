// An instruction's name and modifiers. Decoding takes the ones it knows; any left is an error.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "ptx/warp.h"

namespace standin {

struct Type {
  char kind = 0;  // b, u, s, f, or p for a predicate; 0 for none.
  unsigned bits = 0;
};

Type type_named(std::string_view);

class Opcode {
 public:
  explicit Opcode(std::string_view text) {
    size_t dot = text.find('.');
    name = text.substr(0, dot);
    while (dot != text.npos) {
      text.remove_prefix(dot + 1);
      dot = text.find('.');
      Type named = type_named(text.substr(0, dot));
      if (named.kind && !source.kind)
        (type.kind ? source : type) = named;
      else
        modifiers_.push_back(text.substr(0, dot));
    }
  }

  bool take(std::string_view modifier) {
    auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
    if (found == modifiers_.end()) return false;
    modifiers_.erase(found);
    return true;
  }

  // The position of the one taken, or -1.
  int take_one(std::initializer_list<std::string_view> choices) {
    for (auto& choice : choices)
      if (take(choice)) return &choice - choices.begin();
    return -1;
  }

  bool is_understood() const { return modifiers_.empty(); }

  std::string_view name;
  Type type, source;

 private:
  std::vector<std::string_view> modifiers_;
};

template <class Choose>
Handler for_integer(Type type, Choose choose) {
  if (type.kind != 's' && type.kind != 'u' && type.kind != 'b') return nullptr;
  bool is_signed = type.kind == 's';
  switch (type.bits) {
    case 8: return is_signed ? choose(int8_t{}) : choose(uint8_t{});
    case 16: return is_signed ? choose(int16_t{}) : choose(uint16_t{});
    case 32: return is_signed ? choose(int32_t{}) : choose(uint32_t{});
    default: return is_signed ? choose(int64_t{}) : choose(uint64_t{});
  }
}

template <class Choose>
Handler for_float(Type type, Choose choose) {
  if (type.kind != 'f') return nullptr;
  return type.bits == 16 ? choose(Half{}) : type.bits == 32 ? choose(0.0f) : choose(0.0);
}

template <class Choose>
Handler for_number(Type type, Choose choose) {
  return type.kind == 'f' ? for_float(type, choose) : for_integer(type, choose);
}

// For `for_integer` and its kin: the instance of a template of a handler, or of a lane's function.
#define HANDLER(name) [](auto value) -> Handler { return name<decltype(value)>; }
#define LANEWISE(name) [](auto value) -> Handler { return lanewise<name<decltype(value)>>; }

// Each returns null for an instruction that is not of its kind, or that it does not know.
Handler decode_move(Opcode&, Instruction&, bool unpacks);
Handler decode_integer(Opcode&, Instruction&);
Handler decode_float(Opcode&, Instruction&);
Handler decode_conversion(Opcode&, Instruction&);
Handler decode_access(Opcode&, Instruction&);
Handler decode_collective(Opcode&, Instruction&);

void copy_parameters(Warp&, const Instruction&, Mask);
void set_condition(Warp&, const Instruction&, Mask);

}  // namespace standin
