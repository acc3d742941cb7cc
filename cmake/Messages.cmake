# The schemas of proto/, as the library flowstone_messages and as a descriptor set for Python.

set(generated ${PROJECT_BINARY_DIR}/generated)

# The engine's messages become one schema, which compiles in a fraction of the time. It has a
# package of its own, because libprotobuf aborts a process in which a name is registered twice.
set(merged "syntax = \"proto3\";\npackage flowstone.proto;\noption optimize_for = CODE_SIZE;\n")
string(APPEND merged "import \"google/protobuf/any.proto\";\n")
foreach(name attr_value checkpoint event function graph meta_graph node_def op_def resource_handle
             saved_model saver summary tensor tensor_shape types variable versions)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS proto/${name}.proto)
  file(READ proto/${name}.proto schema)
  string(REGEX REPLACE "(^|\n)(syntax|package|import) [^\n]*" "" schema "${schema}")
  string(APPEND merged "${schema}")
endforeach()
file(CONFIGURE OUTPUT ${generated}/flowstone/messages.proto CONTENT "${merged}" @ONLY)

add_custom_command(
  OUTPUT ${generated}/flowstone/messages.pb.cc ${generated}/flowstone/messages.pb.h
  COMMAND protobuf::protoc --cpp_out=. flowstone/messages.proto
  DEPENDS ${generated}/flowstone/messages.proto
  WORKING_DIRECTORY ${generated})
add_library(flowstone_messages STATIC ${generated}/flowstone/messages.pb.cc)
target_compile_options(flowstone_messages PRIVATE -Os)
target_include_directories(flowstone_messages SYSTEM PUBLIC ${generated})
target_link_libraries(flowstone_messages PUBLIC protobuf::libprotobuf)

if(FLOWSTONE_PYTHON)
  if(FLOWSTONE_IN_PLACE)
    set(descriptors ${PROJECT_SOURCE_DIR}/python/flowstone/_messages.binpb)
  else()
    set(descriptors ${generated}/_messages.binpb)
  endif()
  file(GLOB schemas CONFIGURE_DEPENDS proto/*.proto)
  add_custom_command(
    OUTPUT ${descriptors}
    COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/proto --include_imports -o${descriptors}
            ${schemas}
    DEPENDS ${schemas})
  add_custom_target(flowstone_descriptors DEPENDS ${descriptors})
  install(FILES ${descriptors} DESTINATION flowstone)
endif()
