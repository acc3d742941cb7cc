cmake_minimum_required(VERSION 3.22)
project(flowstone_examples LANGUAGES CXX)

find_package(flowstone 0.1 REQUIRED)

foreach(example train_mlp serve)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE flowstone::flowstone)
endforeach()
