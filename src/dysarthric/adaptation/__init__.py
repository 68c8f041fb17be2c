"""Fine-tuning and personal recognisers."""
