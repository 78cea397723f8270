#!/bin/sh
# Generates ./configure. Needs the packages autoconf, automake, libtool and pkg-config.
cd "$(dirname "$0")" && exec autoreconf --install
