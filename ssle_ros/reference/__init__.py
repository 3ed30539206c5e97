"""Reference data: scope frames with the true depth that a Zivid camera gives them."""
