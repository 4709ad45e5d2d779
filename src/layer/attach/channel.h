/* How a layer reaches the command. */
#pragma once

/* A folder that the command reads afterwards. */
#define FY_FOLDER_VARIABLE "CLFERRY_FOLDER"
