// clferry for C++17: owners, typed ranges, exceptions and lambdas over clferry.h, whose contracts all apply.
//
// Rules that hold for every class:
// - A failure throws ferry::error. Flags, accesses and uses are the FERRY_ constants of clferry.h.
// - Owners can be moved but not copied. One that was moved from tests false, and using it throws.
// - Destroying an owner, or assigning to it, finishes its work and never throws. A failure then goes to the device's
//   log; to have it thrown, first call wait, detach or finish.
// - Objects may end in any order.
// - A call that keeps using a range after it returns does not compile with a temporary container.
#ifndef CLFERRY_HPP
#define CLFERRY_HPP

#if (defined(_MSVC_LANG) ? _MSVC_LANG : __cplusplus) < 201703L
#error "clferry.hpp needs C++17 or later. Earlier versions can use clferry.h."
#endif

// The choice that opencl.hpp would make, had it come first.
#if defined(CL_HPP_TARGET_OPENCL_VERSION) && !defined(CL_TARGET_OPENCL_VERSION)
#define CL_TARGET_OPENCL_VERSION CL_HPP_TARGET_OPENCL_VERSION
#endif

// GCC would hold a program's own globals, such as a `count`, against the parameters of templates that it instantiates.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
#endif

#include "clferry/allocator.hpp"
#include "clferry/buffer.hpp"
#include "clferry/device.hpp"
#include "clferry/field.hpp"
#include "clferry/pipeline.hpp"
#include "clferry/snapshot.hpp"
#include "clferry/stream.hpp"

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif

#endif
