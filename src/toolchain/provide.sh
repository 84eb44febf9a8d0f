#!/usr/bin/env bash
# Finds the named tools, installs pinned builds from conda-forge for those that are missing, and prints the
# environment that reaches them as NAME=VALUE lines. `./dev` runs this file, and `hybridizer run` embeds it.
#
#   provide.sh [dotnet] [dotnet8] [g++] [nvcc | nvcc12] [shellcheck]
set -euo pipefail

cache=${HYBRIDIZER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hybridizer}
tools=$cache/tools

die() {
  echo "hybridizer: $*" >&2
  exit 1
}

with_rattler() {
  command -v python3 >/dev/null || die "installing needs micromamba, or python3 with pip"
  local site=$cache/py-rattler
  if [[ ! -d $site/rattler ]]; then
    python3 -m pip install --quiet --target "$site" 'py-rattler==0.30.*' || return
  fi
  PYTHONPATH=$site python3 - "$@" <<'PYTHON'
import asyncio, os, sys
from rattler import VirtualPackage, install, solve

async def create(prefix, specs):
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)

asyncio.run(create(sys.argv[1], sys.argv[2:]))
os._exit(0)  # rattler's worker threads can crash an orderly shutdown
PYTHON
}

# install NAME SPEC...: sets $prefix. A prefix cannot be moved once made, so a marker says that it is complete.
install() {
  prefix=$tools/$1
  shift
  [[ -e $prefix/.complete ]] && return
  mkdir -p "$tools"
  (
    if command -v flock >/dev/null; then flock 9; fi
    [[ -e $prefix/.complete ]] && exit
    echo "hybridizer: installing $* from conda-forge into $prefix"
    rm -rf "$prefix"
    if command -v micromamba >/dev/null; then
      micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" || exit
    else
      with_rattler "$prefix" "$@" || exit
    fi
    touch "$prefix/.complete"
  ) 9>"$tools/.lock" >&2 </dev/null || die "could not install $*; install it yourself and put it on PATH"
}

# Sets $root to the first .NET installation that has a match for every given pattern.
find_dotnet() {
  local on_path pattern
  on_path=$(command -v dotnet) && on_path=$(dirname "$(readlink -f "$on_path")")
  for root in "${DOTNET_ROOT:-}" "$on_path" "$HOME/.dotnet" /usr/share/dotnet /usr/lib/dotnet /usr/local/share/dotnet; do
    [[ -n $root && -x $root/dotnet ]] || continue
    for pattern; do compgen -G "$root/$pattern" >/dev/null || continue 2; done
    return 0
  done
  return 1
}

need_dotnet() {
  if ! find_dotnet 'sdk/10.*' 'packs/Microsoft.NETCore.App.Ref/10.*'; then
    install dotnet-10.0.401 dotnet-sdk=10.0.401
    root=$prefix/lib/dotnet
  fi
  # Without ICU on the system, .NET does not start in any other mode.
  if [[ $root == "$tools"/* ]] && ! compgen -G '/usr/lib*/libicuuc.so.*' >/dev/null &&
    ! compgen -G '/usr/lib/*/libicuuc.so.*' >/dev/null; then
    echo DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
  fi
  echo "DOTNET_ROOT=$root"
  PATH=$root:$PATH
}

need_dotnet8() {
  if ! find_dotnet 'shared/Microsoft.NETCore.App/8.*' 'packs/Microsoft.NETCore.App.Ref/8.*'; then
    install dotnet-8.0.408 dotnet-sdk=8.0.408
    root=$prefix/lib/dotnet
  fi
  echo "HYBRIDIZER_DOTNET8_ROOT=$root"
}

need_gxx() {
  command -v g++ >/dev/null && return
  install gxx-14 gxx=14
  PATH=$PATH:$prefix/bin
}

# nvcc rejects a gcc that is newer than itself, and the headers of glibc 2.41 and later. Its prefix has a compiler with older
# headers. That one's C++ library may be newer than the system's, so it is linked in.
use_own_host_compiler() {
  local script=$prefix/host-compiler/g++
  if [[ ! -x $script ]]; then
    mkdir -p "${script%/*}"
    cat >"$script.$$" <<SCRIPT
#!/bin/sh
exec "\${0%/*}/../bin/$(uname -m)-conda-linux-gnu-g++" -static-libstdc++ -static-libgcc "\$@"
SCRIPT
    chmod +x "$script.$$"
    mv "$script.$$" "$script"
  fi
  echo "NVCC_CCBIN=${NVCC_CCBIN:-$script}"
}

# need_nvcc VERSION: any toolkit that is already there, or else that version.
need_nvcc() {
  need_gxx
  if [[ -n ${CUDA_PATH:-} && -x $CUDA_PATH/bin/nvcc ]]; then PATH=$CUDA_PATH/bin:$PATH; fi
  command -v nvcc >/dev/null && return
  local home platform=linux-64
  for home in "${CUDA_HOME:-}" /usr/local/cuda /opt/cuda; do
    if [[ -n $home && -x $home/bin/nvcc ]]; then
      PATH=$PATH:$home/bin
      return
    fi
  done
  if [[ $(uname -m) == aarch64 ]]; then platform=linux-aarch64; fi
  install "cuda-$1" "cuda-version=$1" cuda-nvcc libcurand-dev "sysroot_$platform<2.41"
  use_own_host_compiler
  PATH=$PATH:$prefix/bin
}

need_shellcheck() {
  command -v shellcheck >/dev/null && return
  install shellcheck-0.11.0 shellcheck=0.11.0
  PATH=$PATH:$prefix/bin
}

for tool; do
  case $tool in
    dotnet) need_dotnet ;;
    dotnet8) need_dotnet8 ;;
    g++) need_gxx ;;
    nvcc) need_nvcc 13.0 ;;
    nvcc12) need_nvcc 12.9 ;;
    shellcheck) need_shellcheck ;;
    *) die "unknown tool '$tool'" ;;
  esac
done
echo "PATH=$PATH"
