"""The reviewer role."""
