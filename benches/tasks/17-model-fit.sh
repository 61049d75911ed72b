#!/bin/bash
# MLE-bench style: large wheels, and a small fit.
# Image: python
set -euo pipefail

pip install --no-cache-dir numpy scikit-learn
python3 - <<'END'
from sklearn.linear_model import LinearRegression
assert round(LinearRegression().fit([[1], [2]], [2, 4]).coef_[0]) == 2
END
