"""Everything in the console that is for people: the page, what it reads, the summary and notifications."""
