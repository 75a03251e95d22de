# No plugin: what the splitter and the lowering both need, built on the public API.
add_library(fusewright_attention_form STATIC attention_form.cpp)
target_include_directories(fusewright_attention_form PUBLIC ..)
target_link_libraries(fusewright_attention_form PUBLIC Fusewright::fusewright)
