# A test that lacks a tool or a permission never passes: CTest lists it as not run, or it fails.
option(CLFERRY_TEST_EVERYTHING "Fail where a missing driver, tool or permission would keep a test from running" OFF)
if(CLFERRY_TEST_EVERYTHING)
    set(tool_search REQUIRED)
endif()

function(disable_without variable)
    if(NOT ${variable} AND CLFERRY_TEST_EVERYTHING)
        message(SEND_ERROR "${variable} is missing, which these tests need: ${ARGN}")
    elseif(NOT ${variable})
        set_tests_properties(${ARGN} PROPERTIES DISABLED ON)
    endif()
endfunction()

# A program says that it could not run with the status 77. Python's unittest exits with 0, and says so in its summary.
function(report_skips test)
    set(skipped "\nOK \\(skipped=")
    set(empty "\nRan 0 tests")
    if(CLFERRY_TEST_EVERYTHING)
        set_tests_properties(${test} PROPERTIES FAIL_REGULAR_EXPRESSION "${empty};${skipped}")
    else()
        set_tests_properties(${test} PROPERTIES FAIL_REGULAR_EXPRESSION "${empty}" SKIP_REGULAR_EXPRESSION "${skipped}"
                                                SKIP_RETURN_CODE 77)
    endif()
endfunction()
