description: Up to 1.5 million samples of every family and domain. It adds 3D scenes and placement to 1.1m.
target_samples: 1500000
shares: {domains: {robot: 0.6}, keep_at_least: 1}
