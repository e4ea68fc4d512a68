"""What every role's lanes share: group membership, input, transactions and sealed local state."""
