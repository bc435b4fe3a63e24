cmake_minimum_required(VERSION 3.16)

# CANN's set_env.sh makes these packages known.
find_package(ASC REQUIRED)
${find_aicpu}
project(model LANGUAGES ASC${aicpu_language} CXX)

# The host's files go through the Ascend C compiler too, which knows where ACL is.
set_source_files_properties(main.cpp model.cpp plan.cpp PROPERTIES LANGUAGE ASC)
add_executable(model kernels.asc${aicpu_source} main.cpp model.cpp plan.cpp)
set_target_properties(model PROPERTIES LINKER_LANGUAGE ASC)
target_link_libraries(model PRIVATE pthread dl m)

# The kernels hold all their flags and barriers. More would make them slower than was simulated.
target_compile_options(model PRIVATE
    $<$<COMPILE_LANGUAGE:ASC>:--npu-arch=dav-2201>
    $<$<COMPILE_LANGUAGE:ASC>:--cce-auto-sync=off>
)
