# A project outside clferry that fetches it. The test puts the examples' sources beside this file.
cmake_minimum_required(VERSION 3.21)
project(fetcher C)

include(FetchContent)
set(CLFERRY_COMMAND ON)
FetchContent_Declare(clferry GIT_REPOSITORY ${CLFERRY_URL} GIT_TAG ${CLFERRY_COMMIT})
FetchContent_MakeAvailable(clferry)

add_executable(round_trip round_trip.c)
target_link_libraries(round_trip PRIVATE clferry::clferry)
add_custom_target(probe COMMAND clferry::command probe)
