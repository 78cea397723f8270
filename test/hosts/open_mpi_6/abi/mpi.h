/* A program that has this folder on its include path is built for the standard ABI. */
#pragma once

#include <standard_abi/mpi.h>
