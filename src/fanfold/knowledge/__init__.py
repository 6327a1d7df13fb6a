"""Help articles: a folder of them, cut into passages and searched by meaning and by words."""
