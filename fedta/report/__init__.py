"""Results for people to read: the HTML report, its verdict and figures, and the tables of the terminal."""
