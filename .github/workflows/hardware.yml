# NOT YET RUN. Pith is developed without Visual Studio or Arm hardware, so expect to mend something on the first run.
# It starts only by hand until it has passed once.
name: Real machines (not yet run)

on: workflow_dispatch

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  visual-studio:
    strategy:
      fail-fast: false
      matrix:
        preset: [msvc, clang-cl]
        machine:
          - {runner: windows-2022, prompt: x64, triple: x86_64}
          - {runner: windows-2022, prompt: x86, triple: i686}
          - {runner: windows-11-arm, prompt: arm64, triple: aarch64}
    runs-on: ${{ matrix.machine.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: Build, test and check
        shell: cmd
        env:
          # clang-cl builds for the machine that it runs on, whichever prompt is open.
          CFLAGS: ${{ matrix.preset == 'clang-cl' && format('--target={0}-pc-windows-msvc', matrix.machine.triple) || '' }}
        run: |
          set CXXFLAGS=%CFLAGS%
          for /f "usebackq delims=" %%i in (`vswhere -latest -property installationPath`) do set VS=%%i
          call "%VS%\VC\Auxiliary\Build\vcvarsall.bat" ${{ matrix.machine.prompt }} || exit /b 1
          cmake --preset ${{ matrix.preset }} || exit /b 1
          cmake --build --preset ${{ matrix.preset }} || exit /b 1
          ctest --preset ${{ matrix.preset }} || exit /b 1
          build\${{ matrix.preset }}\bin\pith check

  package:
    runs-on: ubuntu-24.04
    container: debian:12
    steps:
      - uses: actions/checkout@v4
      - run: for target in windows-x64 windows-x86 windows-arm64 linux-arm64 linux-armv7; do ./dev package "$target"; done
      - uses: actions/upload-artifact@v4
        with:
          name: zips
          path: dist/*.zip

  # The zips that users get, on the systems that Wine and QEMU stand in for.
  zips:
    needs: package
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: windows-2022, target: windows-x64}
          - {runner: windows-2022, target: windows-x86}
          - {runner: windows-11-arm, target: windows-arm64}
          - {runner: ubuntu-24.04-arm, target: linux-arm64}
          - {runner: ubuntu-24.04-arm, target: linux-armv7}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: zips
      - if: matrix.target == 'linux-armv7'
        run: sudo dpkg --add-architecture armhf && sudo apt-get update && sudo apt-get install -y libc6:armhf
      - run: |
          cmake -E tar xf pith-*-${{ matrix.target }}.zip
          cd pith-*-${{ matrix.target }}/
          bin/pith check
          cd ../tests/data/cases
          "$OLDPWD/bin/pith" verify ./*/*/

  arm-linux:
    runs-on: ubuntu-24.04-arm
    steps:
      - uses: actions/checkout@v4
      - run: ./dev test
