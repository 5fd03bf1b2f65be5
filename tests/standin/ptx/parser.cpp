#include <charconv>
#include <unordered_map>

#include "ptx/opcode.h"
#include "ptx/tokens.h"

namespace standin {
namespace {

using Name = std::string_view;

[[noreturn]] void unknown(const char* what, Name name) {
  throw Error{invalid_ptx, std::string("unknown ") + what + " `" + std::string(name) + "`"};
}

bool read_number(Name text, Word& value, int base) {
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return error == std::errc() && end == text.data() + text.size();
}

uint32_t place(uint32_t& cursor, uint32_t size, uint32_t alignment) {
  cursor = (cursor + alignment - 1) / alignment * alignment + size;
  return cursor - size;
}

struct Variable {
  Space space;
  Address address;
  uint32_t size;
};

struct Declaration {
  Name name;
  uint32_t size, alignment, element;
};

struct Registers {
  Slot first;
  Word count;
};

struct Scope {
  std::unordered_map<Name, Variable> variables;
  std::unordered_map<Name, Registers> registers;
};

// Three instructions from `position`: copy the arguments, jump, and copy the results.
struct Call {
  uint32_t position;
  Name callee;
  std::vector<Extent> arguments, results;
};

class Parser {
 public:
  Parser(Program& program, int device) : program_(program), device_(device), in_(program.text) {}

  void parse() {
    try {
      while (!in_.peek().empty()) top_level();
    } catch (Error& error) {
      error.reason += " in " + program_.quote(in_.line());
      throw;
    }
    require(program_.version && program_.target, invalid_ptx, "no .version or no .target");
    for (auto& call : calls_) link(call);
    place(program_.local_size, 0, 16);
  }

 private:
  void top_level() {
    Name word = in_.next();
    Word value = 0;
    if (word == ".version") {
      Name text = in_.next();
      require(text.size() == 3, invalid_ptx, "a bad version");
      program_.version = 10 * (text[0] - '0') + text[2] - '0';
    } else if (word == ".target") {
      Name text = in_.next();
      if (text.substr(0, 3) != "sm_" || !read_number(text.substr(3), value, 10))
        unknown("target", text);
      program_.target = value;
    } else if (word == ".address_size") {
      in_.expect("64");
    } else if (word == ".entry" || word == ".func") {
      function(word == ".entry");
    } else if (word == ".global" || word == ".const") {
      global();
    } else if (word == ".shared") {
      declare(Space::shared, program_.shared_size);
      in_.expect(";");
    } else if (word != ".visible" && word != ".weak" && word != ".extern") {
      unknown("directive", word);
    }
  }

  Word number() {
    bool negative = in_.accept("-");
    Name text = in_.next(), prefix = text.substr(0, 2);
    if (text.back() == 'U') text.remove_suffix(1);
    bool hexadecimal = prefix == "0x" || prefix == "0f" || prefix == "0d";
    Word value = 0;
    if (!read_number(text.substr(hexadecimal ? 2 : 0), value, hexadecimal ? 16 : 10))
      unknown("number", text);
    return negative ? -value : value;
  }

  Declaration declaration() {
    uint32_t alignment = in_.accept(".align") ? number() : 0;
    Name type = in_.next();
    uint32_t element = type_named(type.substr(1)).bits / 8;
    if (!element) unknown("type", type);
    if (in_.accept(".ptr")) {
      in_.accept(".global");
      if (in_.accept(".align")) number();
    }
    Declaration declared{in_.next(), element, std::max(alignment, element), element};
    if (in_.accept("[")) {
      declared.size *= number();
      in_.expect("]");
    }
    return declared;
  }

  Extent declare(Space space, uint32_t& cursor) {
    Declaration declared = declaration();
    uint32_t offset = place(cursor, declared.size, declared.alignment);
    scopes_.back().variables[declared.name] = {space, offset, declared.size};
    return {offset, declared.size};
  }

  void global() {
    Declaration declared = declaration();
    auto& allocation = *program_.globals.emplace_back(memory::reserve(device_, declared.size));
    memory::commit(allocation);
    std::memset(allocation.bytes, 0, declared.size);
    scopes_.back().variables[declared.name] = {Space::global, allocation.start, declared.size};
    if (in_.accept("=")) {
      bool listed = in_.accept("{");
      uint32_t offset = 0;
      do {
        Word value = number();
        require(offset < declared.size, invalid_ptx, "too many initial values");
        std::memcpy(allocation.bytes + offset, &value, declared.element);
        offset += declared.element;
      } while (in_.accept(","));
      if (listed) in_.expect("}");
    }
    in_.expect(";");
  }

  std::vector<Extent> parameters(Space space, uint32_t& cursor) {
    std::vector<Extent> extents;
    if (!in_.accept("(") || in_.accept(")")) return extents;
    do {
      in_.expect(".param");
      extents.push_back(declare(space, cursor));
    } while (in_.accept(","));
    in_.expect(")");
    return extents;
  }

  void function(bool is_entry) {
    scopes_.emplace_back();
    function_ = Function();
    function_.is_entry = is_entry;
    local_cursor_ = program_.local_size;
    function_.results = parameters(Space::local, local_cursor_);
    function_.name = in_.next();
    uint32_t size = 0;
    function_.parameters =
        is_entry ? parameters(Space::parameter, size) : parameters(Space::local, local_cursor_);
    require(size <= (program_.version < 81 ? 4096 : 32764), invalid_ptx, "too many parameters");
    attributes();
    if (!in_.accept(";")) body();
    scopes_.pop_back();
  }

  void attributes() {
    for (;;) {
      if (in_.accept(".maxntid")) {
        function_.max_threads = number();
        while (in_.accept(",")) function_.max_threads *= number();
      } else if (in_.accept(".minnctapersm") || in_.accept(".maxnreg")) {
        number();
      } else if (!in_.accept(".noreturn")) {
        return;
      }
    }
  }

  void body() {
    auto& code = program_.code;
    function_.begin = code.size();
    function_.return_address = program_.registers++;
    labels_.clear(), jumps_.clear(), tables_.clear();
    in_.expect("{");
    block();
    Instruction last;
    last.line = in_.line();
    leave(last);
    code.push_back(last);
    function_.end = code.size();

    for (auto& [name, table] : tables_) {
      auto& targets = program_.tables.emplace_back();
      for (Name entry : table) targets.push_back(label(entry));
      labels_[name] = program_.tables.size() - 1;
    }
    for (auto& [position, name] : jumps_) code[position].target = label(name);
    bool is_new = program_.functions.emplace(function_.name, function_).second;
    require(is_new, invalid_ptx, "a function is defined twice");
  }

  uint32_t label(Name name) {
    auto found = labels_.find(name);
    if (found == labels_.end()) unknown("label", name);
    return found->second;
  }

  void block() {
    uint32_t outer_cursor = local_cursor_;
    scopes_.emplace_back();
    while (!in_.accept("}")) statement();
    scopes_.pop_back();
    program_.local_size = std::max(program_.local_size, local_cursor_);
    local_cursor_ = outer_cursor;
  }

  void statement() {
    Name word = in_.next();
    if (word == "{") return block();
    if (in_.accept(":")) {
      labels_[word] = program_.code.size();
      if (!in_.accept(".branchtargets")) return;
      do tables_[word].push_back(in_.next());
      while (in_.accept(","));
    } else if (word == ".reg") {
      registers();
    } else if (word == ".local" || word == ".param") {
      declare(Space::local, local_cursor_);
    } else if (word == ".shared") {
      declare(Space::shared, program_.shared_size);
    } else if (word == ".pragma") {
      in_.next();
    } else {
      instruction(word);
    }
    in_.expect(";");
  }

  void registers() {
    in_.next();
    do {
      Name name = in_.next();
      Word count = 1;
      if (in_.accept("<")) {
        count = number();
        in_.expect(">");
      }
      scopes_.back().registers[name] = {program_.registers, count};
      program_.registers += count;
    } while (in_.accept(","));
  }

  Slot constant(Word value) {
    auto [entry, is_new] = constants_.try_emplace(value, constants_.size());
    if (is_new) program_.constants.insert(program_.constants.end(), warp_size, value);
    return entry->second | constant_bank;
  }

  const Variable* variable(Name name) const {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope)
      if (auto found = scope->variables.find(name); found != scope->variables.end())
        return &found->second;
    return nullptr;
  }

  Slot register_named(Name name) const {
    Name prefix = name.substr(0, name.find_last_not_of("0123456789") + 1);
    Word index = 0;
    read_number(name.substr(prefix.size()), index, 10);
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      auto found = scope->registers.find(prefix);
      if (found != scope->registers.end() && index < found->second.count)
        return found->second.first + index;
      if (found = scope->registers.find(name); found != scope->registers.end())
        return found->second.first;
    }
    if (name == "_") return sink;
    if (name == "%laneid") return laneid;
    constexpr std::pair<Name, Slot> triples[] = {
        {"%tid.", tid}, {"%ntid.", ntid}, {"%ctaid.", ctaid}, {"%nctaid.", nctaid}};
    for (auto [stem, first] : triples)
      if (name.substr(0, name.size() - 1) == stem && name.back() >= 'x' && name.back() <= 'z')
        return first + name.back() - 'x';
    unknown("name", name);
  }

  Slot value() {
    Name word = in_.peek();
    if (word == "-" || (!word.empty() && std::isdigit(word[0]))) return constant(number());
    in_.next();
    auto* named = word[0] == '%' ? nullptr : variable(word);
    return named ? constant(named->address) : register_named(word);
  }

  void operands(Instruction& made, bool has_space) {
    auto add = [&](Slot slot) {
      require(made.count < std::size(made.operands), invalid_ptx, "too many operands");
      made.operands[made.count++] = slot;
    };
    if (in_.peek() == ";") return;
    do {
      if (in_.accept("{")) {
        do add(value());
        while (in_.accept(","));
        in_.expect("}");
      } else if (in_.accept("[")) {
        auto* named = variable(in_.peek());
        made.space = named ? named->space : function_.is_entry ? Space::generic : Space::local;
        require(!named || has_space || named->space == Space::global, invalid_ptx,
                "a generic access to a variable");
        add(value());
        if (in_.accept("+")) made.offset = number();
        in_.expect("]");
      } else {
        add(value());
      }
    } while (in_.accept(",") || in_.accept("|"));
  }

  void leave(Instruction& made) const {
    made.flow = function_.is_entry ? Flow::exit : Flow::ret;
    made.operands[0] = function_.return_address;
  }

  void instruction(Name word) {
    Instruction made;
    made.line = in_.line();
    if (word == "@") {
      made.negated = in_.accept("!");
      made.guard = value();
      word = in_.next();
    }
    Opcode opcode(word);
    Name name = opcode.name;
    if (name == "bra" || name == "brx" || name == "call" || name == "ret") opcode.take("uni");
    if (name == "bra" || (name == "brx" && opcode.take("idx"))) {
      made.flow = name == "bra" ? Flow::branch : Flow::table;
      if (name == "brx") made.operands[0] = value(), in_.expect(",");
      jumps_.emplace_back(program_.code.size(), in_.next());
    } else if (name == "ret") {
      leave(made);
    } else if (name == "exit") {
      made.flow = Flow::exit;
    } else if (name == "call") {
      call(made);
    } else {
      bool unpacks = in_.peek() == "{";
      operands(made, Opcode(opcode).take_one({"param", "local", "shared"}) >= 0);
      made.run = decode(opcode, made, unpacks);
      if (!made.run) unknown("instruction", word);
    }
    if (!opcode.is_understood()) unknown("instruction", word);
    program_.code.push_back(made);
  }

  static Handler decode(Opcode& opcode, Instruction& made, bool unpacks) {
    auto among = [&](std::initializer_list<Name> names) {
      return std::find(names.begin(), names.end(), opcode.name) != names.end();
    };
    if (among({"cvt"})) return decode_conversion(opcode, made);
    if (opcode.source.kind) return nullptr;
    if (among({"ld", "st", "atom", "red", "cvta"})) return decode_access(opcode, made);
    if (among({"activemask", "bar", "barrier", "match", "shfl", "vote"}))
      return decode_collective(opcode, made);
    if (Handler run = decode_move(opcode, made, unpacks)) return run;
    return opcode.type.kind == 'f' ? decode_float(opcode, made) : decode_integer(opcode, made);
  }

  std::vector<Extent> passed() {
    std::vector<Extent> extents;
    while (!in_.accept(")")) {
      Name name = in_.next();
      auto* named = variable(name);
      if (!named) unknown("parameter", name);
      extents.push_back({uint32_t(named->address), named->size});
      in_.accept(",");
    }
    return extents;
  }

  void call(Instruction& made) {
    Call pending{uint32_t(program_.code.size()), {}, {}, {}};
    if (in_.accept("(")) pending.results = passed(), in_.expect(",");
    pending.callee = in_.next();
    if (in_.accept(",")) in_.expect("("), pending.arguments = passed();
    calls_.push_back(pending);
    made.run = copy_parameters;
    program_.code.insert(program_.code.end(), 2, made);
    program_.code.back().flow = Flow::call;
  }

  uint32_t copies(const std::vector<Extent>& to, const std::vector<Extent>& from) {
    require(to.size() == from.size(), invalid_ptx, "a call does not match its function");
    auto& made = program_.copies.emplace_back();
    for (size_t k = 0; k < to.size(); ++k) {
      require(to[k].size == from[k].size, invalid_ptx, "a parameter has the wrong size");
      made.push_back({to[k].offset, from[k].offset, to[k].size});
    }
    return program_.copies.size() - 1;
  }

  void link(const Call& call) {
    Instruction* steps = &program_.code[call.position];
    if (call.callee == "cudaGraphSetConditional" && call.arguments.size() == 2) {
      steps[0].target = steps[2].target = copies({}, {});
      steps[1].flow = Flow::onward;
      steps[1].run = set_condition;
      for (unsigned k : {0, 1}) steps[1].operands[k] = constant(call.arguments[k].offset);
      return;
    }
    auto found = program_.functions.find(call.callee);
    if (found == program_.functions.end()) unknown("function", call.callee);
    const Function& callee = found->second;
    steps[0].target = copies(callee.parameters, call.arguments);
    steps[1].target = callee.begin;
    steps[1].operands[0] = callee.return_address;
    steps[2].target = copies(call.results, callee.results);
  }

  Program& program_;
  int device_;
  Tokens in_;
  std::vector<Scope> scopes_{1};
  std::unordered_map<Word, Slot> constants_;
  std::vector<Call> calls_;

  Function function_;
  uint32_t local_cursor_ = 0;
  std::unordered_map<Name, uint32_t> labels_;
  std::vector<std::pair<uint32_t, Name>> jumps_;
  std::map<Name, std::vector<Name>> tables_;
};

}  // namespace

Type type_named(std::string_view name) {
  if (name == "pred") return {'p', 1};
  Word bits = 0;
  if (name.empty() || Name("busf").find(name[0]) == name.npos) return {};
  if (!read_number(name.substr(1), bits, 10)) return {};
  if (bits != 8 && bits != 16 && bits != 32 && bits != 64) return {};
  return {name[0], unsigned(bits)};
}

std::string Program::quote(uint32_t line) const {
  size_t start = 0;
  for (uint32_t k = 1; k < line; ++k) start = text.find('\n', start) + 1;
  return "line " + std::to_string(line) + ": " + text.substr(start, text.find('\n', start) - start);
}

std::unique_ptr<Program> parse(std::string text, int device) {
  auto program = std::make_unique<Program>();
  program->text = std::move(text);
  Parser(*program, device).parse();
  rank_instructions(*program);
  return program;
}

}  // namespace standin
