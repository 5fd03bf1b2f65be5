#pragma once

#include <algorithm>
#include <cctype>
#include <string_view>

#include "error.h"

namespace standin {

// Words (names, opcodes, directives and numbers) and single marks. Empty at the end.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { next(); }

  std::string_view peek() const { return token_; }
  unsigned line() const { return line_; }

  std::string_view next() {
    auto taken = token_;
    line_ = next_line_;
    skip_blanks();
    size_t size = 0;
    while (size < rest_.size() && is_in_word(rest_[size])) ++size;
    if (rest_.substr(0, 1) == "\"") size = rest_.find('"', 1) + 1;
    token_ = rest_.substr(0, std::max<size_t>(size, 1));
    rest_.remove_prefix(token_.size());
    require(!(ended_ && token_.empty()), invalid_ptx, "the text ends too soon");
    ended_ = token_.empty();
    return taken;
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    next();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) throw Error{invalid_ptx, "expected " + std::string(token)};
  }

 private:
  static bool is_in_word(unsigned char c) {
    return std::isalnum(c) || c == '_' || c == '.' || c == '$' || c == '%';
  }

  void skip_blanks() {
    while (!rest_.empty()) {
      if (rest_.substr(0, 2) == "//") {
        rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
      } else if (std::isspace(static_cast<unsigned char>(rest_[0]))) {
        next_line_ += rest_[0] == '\n';
        rest_.remove_prefix(1);
      } else {
        return;
      }
    }
  }

  std::string_view rest_, token_;
  unsigned line_ = 1, next_line_ = 1;
  bool ended_ = false;
};

}  // namespace standin
