#!/bin/bash
# A Go project that is tidied and built, and a command that is installed by its path.
# Image: debian
set -euo pipefail

mkdir /app && cd /app
go mod init app
printf 'package main\nimport "f.example/o/greet"\nfunc main() { println(greet.Words()) }\n' >main.go
go mod tidy
go run .
GOBIN=/usr/local/bin go install f.example/o/greet/cmd/greet@latest
greet
