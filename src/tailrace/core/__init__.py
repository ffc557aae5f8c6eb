"""What every pipeline shares: the contract, storage, settings, publishing and the catalog."""
