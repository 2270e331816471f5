#!/usr/bin/env bash
# Installs a build, and builds and runs the C examples against that copy: installed.sh BUILD [FLAG]
set -euo pipefail
examples=$(cd "$(dirname "$0")/../examples/c" && pwd)
build=$(cd "$1" && pwd)
flags="-Wall -Wextra -Wpedantic -Werror -Wno-unused-parameter -Wno-missing-field-initializers ${2-}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

expect() {
    local found
    found=$("${@:2}")
    [ "$found" = "$1" ] || { echo "${*:2} printed '$found', not '$1'"; exit 1; }
}

defined() {
    nm --defined-only --extern-only --format=just-symbols "$@" | grep -v '^$\|:$' | sort
}

# The copy must work wherever it is moved.
cmake --install "$build" --prefix "$work/first" >/dev/null
mv first prefix
PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name spotweld.pc)")
export PKG_CONFIG_PATH
libraries=$(pkg-config --variable=libdir spotweld)

declared=$(cc -E -P prefix/include/spotweld.h | grep -v '^typedef' | grep -o 'sw_[a-z_]*(' | tr -d '(' | sort)
expect "$declared" defined --dynamic "$libraries/libspotweld.so"
expect "$declared" defined "$libraries/libspotweld.a"
expect "spotweld $(pkg-config --modversion spotweld)" prefix/bin/spotweld --version

# A frozen graph: y = Relu(x), for a float32 x of shape [3].
printf '\n\x2e\n\1x\x12\x0bPlaceholder*\x0b\n\5dtype\x12\2\x30\1' >relu.pb
printf '*\x0f\n\5shape\x12\6:\4\x12\2\x08\3\n\x15\n\1y\x12\4Relu\x1a\1x*\7\n\1T\x12\2\x30\1' >>relu.pb

CFLAGS="-std=c11 $flags" CXXFLAGS="-std=c++11 $flags" \
    cmake -S "$examples" -B made -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build made -- --quiet
expect "y: 12 bytes of float32" made/run_model relu.pb
expect "-1 8 27" made/own_ops
expect "slope 3.000" made/fit_line

# shellcheck disable=SC2046,SC2086
cc -std=c11 $flags "$examples/run_model.c" $(pkg-config --cflags --libs spotweld) -o run_model
expect "y: 12 bytes of float32" env LD_LIBRARY_PATH="$libraries" ./run_model relu.pb
echo "The installed copy works."
