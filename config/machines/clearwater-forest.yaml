# Sierra Forest's successor counts the same events, on cores of twice the peak.
extends: [sierra-forest]
cpu: {model: 0xdd, stepping: 0, brand: Intel(R) Xeon(R) processor}
expect_enabled: null
