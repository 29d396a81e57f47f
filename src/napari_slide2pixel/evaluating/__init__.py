"""All that judges a map: agreement with annotations, stability and checks."""
