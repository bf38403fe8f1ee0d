"""Software stacks: their specs, locks and builds."""
