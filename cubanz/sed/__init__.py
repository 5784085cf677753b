"""Templates, filters, dust, absorption and priors, turned into a grid of model fluxes. Wavelengths are in Å."""
