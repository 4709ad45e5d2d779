/* OpenCL's header, without the Direct3D headers and windows.h. The table has the same layout on every system. */
#pragma once
#pragma GCC system_header

/* These take their calling convention from _WIN32. */
#include <CL/cl.h>
#include <CL/cl_egl.h>
#include <CL/cl_ext.h>
#include <CL/cl_gl.h>

#pragma push_macro("_WIN32")
#undef _WIN32
#include_next <CL/cl_icd.h>
#pragma pop_macro("_WIN32")
