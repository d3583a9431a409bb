"""The benchmark against llama.cpp, and the peer and models that checks/ and fixtures/ share."""
