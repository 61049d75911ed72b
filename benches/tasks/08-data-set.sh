#!/bin/bash
# A data task: a file by wget, and pandas.
# Image: python
set -euo pipefail

apt-get update && apt-get install -y wget
wget -q -O /data.csv "$SITE/data.csv?rev=3"
pip install pandas
python3 -c 'import pandas; assert pandas.read_csv("/data.csv").n.sum() == 6'
