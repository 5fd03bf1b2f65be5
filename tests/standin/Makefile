# Builds the stand-in for libcuda. The tests run this themselves.
BUILD ?= ../../build/standin
CXXFLAGS ?= -O2
FLAGS := -std=c++17 -fPIC -Wall -Wextra -ffp-contract=off -fno-semantic-interposition -MMD -MP \
	-I. -I../../native
OBJECTS := $(patsubst %.cpp,$(BUILD)/%.o,$(wildcard *.cpp */*.cpp))

# Renaming leaves the old file intact for processes that have it loaded.
$(BUILD)/libstandin.so: $(OBJECTS)
	$(CXX) -shared -pthread -Wl,-Bsymbolic -o $@.new $^ && mv $@.new $@

$(BUILD)/%.o: %.cpp Makefile
	@mkdir -p $(@D)
	$(CXX) $(FLAGS) $(CXXFLAGS) -c -o $@ $<

-include $(OBJECTS:.o=.d)
