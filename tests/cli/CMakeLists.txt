foreach(driver pocl bare)
    add_test_on(${driver} command ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_command.py
                $<TARGET_FILE:clferry_command>)
endforeach()
if(NOT CLFERRY_SANITIZE)
    add_script(pocl output-files test_files.py)
    add_script(pocl pages test_pages.py)
    add_script(pocl manual test_manual.py)
endif()
