"""The predictors that `blend` combines."""
