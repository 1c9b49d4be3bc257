"""Factors whose levels each have an effect, and which are eliminated before a fit."""
