# Builds for glibc 2.17, with the packages of packages.txt in the folder CLFERRY_CONDA_ENV.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CLFERRY_CONDA_ENV)
set(CMAKE_C_COMPILER ${CLFERRY_CONDA_ENV}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_SYSTEM_PREFIX_PATH ${CLFERRY_CONDA_ENV})
set(CMAKE_PREFIX_PATH ${CLFERRY_CONDA_ENV})
set(ENV{PKG_CONFIG_LIBDIR} ${CLFERRY_CONDA_ENV}/lib/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")

foreach(kind EXE SHARED MODULE)
    set(CMAKE_${kind}_LINKER_FLAGS_INIT "-Wl,-rpath-link,\"${CLFERRY_CONDA_ENV}/lib\"")
endforeach()

# All that conda's specs add to the compiler's own is a run path into that folder, which must not ship.
file(GLOB clferry_conda_specs ${CLFERRY_CONDA_ENV}/lib/gcc/*/*/specs)
if(clferry_conda_specs)
    file(REMOVE ${clferry_conda_specs})
endif()
