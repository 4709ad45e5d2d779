/* Every OpenCL call goes through a table, so the same code runs in a program and inside a loader layer. */
#pragma once

#include <clferry.h>

#include <CL/cl_icd.h>

/* The table of the OpenCL library that this one is linked to. Calls newer than 1.2 are NULL where it lacks them. */
const cl_icd_dispatch *fy_loader_dispatch(void);
