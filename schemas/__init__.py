"""Types, wire formats, digests and signatures. Imports nothing else of ours."""
