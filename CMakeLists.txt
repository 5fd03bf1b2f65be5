cmake_minimum_required(VERSION 3.19...3.31)
project(treadle LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Threads REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The core knows nothing of Python. It finds the CUDA driver, if any, at run time.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS native/core/*.cpp native/cuda/*.cpp)
add_library(treadle_core STATIC ${core_sources})
target_include_directories(treadle_core PUBLIC native)
target_link_libraries(treadle_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
# Error-free sums break if the compiler fuses a multiply with an add.
target_compile_options(treadle_core PRIVATE -Wall -Wextra -ffp-contract=off)

file(GLOB binding_sources CONFIGURE_DEPENDS native/python/*.cpp)
nanobind_add_module(_native NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(_native PRIVATE treadle_core)
target_compile_options(_native PRIVATE -Wall -Wextra)
install(TARGETS _native LIBRARY DESTINATION treadle)

# For `make native`. Renaming leaves the old file intact for processes that have it loaded.
set(in_tree "${PROJECT_SOURCE_DIR}/src/treadle/$<TARGET_FILE_NAME:_native>")
add_custom_target(in_tree
  COMMAND "${CMAKE_COMMAND}" -E copy "$<TARGET_FILE:_native>" "${in_tree}.new"
  COMMAND "${CMAKE_COMMAND}" -E rename "${in_tree}.new" "${in_tree}"
  DEPENDS _native
  VERBATIM)
