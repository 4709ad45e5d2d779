foreach(driver pocl discrete)
    add_script(${driver} real-programs test_real_programs.py ${SYSTEM_PYTHON})
endforeach()
