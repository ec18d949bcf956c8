"""The recipe of the shipped model: `python -m standcount.training.shipped DATA --out DIR`."""
