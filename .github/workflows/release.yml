# A tag such as v0.1.0 builds the binaries, and attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, name: linux-x86_64 }
          - { runner: ubuntu-22.04-arm, name: linux-aarch64 }
          - { runner: macos-15, name: macos-aarch64, features: metal }
          - { runner: windows-2022, name: windows-x86_64, ending: .exe }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      FEATURES: ${{ matrix.features }}
      BINARY: target/release/sconce${{ matrix.ending }}
      FOLDER: sconce-${{ matrix.name }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --release --locked --features "$FEATURES"
      - name: Answer with a tiny model
        run: |
          "$BINARY" run -m tests/fixtures/models/llama.gguf --device cpu --max-tokens 8 --json Hello </dev/null | grep '"done"'
      - name: Pack
        run: |
          mkdir -p "$FOLDER/completions"
          cp "$BINARY" README.md LICENSE-APACHE LICENSE-MIT "$FOLDER"
          "$BINARY" man "$FOLDER/man"
          for shell in bash zsh fish powershell; do
            "$BINARY" completions "$shell" >"$FOLDER/completions/sconce.$shell"
          done
          if [ "$RUNNER_OS" = Windows ]; then 7z a "$FOLDER.zip" "$FOLDER"; else tar -czf "$FOLDER.tar.gz" "$FOLDER"; fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: |
            sconce-*.tar.gz
            sconce-*.zip
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum sconce-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes sconce-* SHA256SUMS
