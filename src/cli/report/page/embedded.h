/* The pages, which embed.cmake turns into strings. A page is its start, then its data as JSON, then its end. */
#pragma once

extern const char doctor_page_start[], doctor_page_end[];
extern const char probe_page_start[], probe_page_end[];
