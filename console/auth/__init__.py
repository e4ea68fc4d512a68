"""Who is calling: keys, tokens, sessions and single sign-on."""
