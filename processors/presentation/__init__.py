"""An action as a person should see it. The inbox, the terminal and the summary all draw on this."""
