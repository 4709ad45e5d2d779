#pragma once

#include "harness.h"

extern const struct test_case callback_cases[];
