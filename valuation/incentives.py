"""What a lie can gain: the paper's results on incentive compatibility (IC).

Every distance is an MMD. P* is the true distribution, P a vendor's own, P̃ what it reports instead, and ω its
share of all rows. ξ₋ᵢ, `others_xi`, is the distance from the other vendors' pooled rows to P*.
"""


def is_incentive_compatible(honest_value: float, lying_value: float, gamma: float = 0.0) -> bool:
    """Definition 1: a valuation is γ-IC if lying raises a vendor's value by at most γ.

    >>> is_incentive_compatible(-0.10, -0.07), is_incentive_compatible(-0.10, -0.07, gamma=0.05)
    (False, True)
    """
    return lying_value - honest_value <= gamma


def pooled_gain(share: float, others_xi: float, *, honest: float = 0.0, lying: float = 0.0) -> float:
    """Corollary 1: under `pooled` a lie gains at most γ = (1 − ω)[2ξ₋ᵢ + d(P, P*) − d(P̃, P*)].

    `honest` and `lying` are those two distances. Left equal, they give the worst case among lies that leave
    the data no better. A γ of 0 means that this lie cannot pay.

    >>> round(pooled_gain(0.2, 0.05), 3), pooled_gain(0.2, 0.05, honest=0.1, lying=0.3)
    (0.08, 0.0)
    """
    return pooled_gain_with_volume(share, share, others_xi, honest=honest, lying=lying)


def pooled_gain_with_volume(
    share: float, lying_share: float, others_xi: float, *, honest: float, lying: float
) -> float:
    """Proposition 3: the same bound when the lie also takes the vendor's share from ω to ω′.

    γ′ = (1 − ω)[ξ₋ᵢ + d(P, P*)] + (1 − ω′)[ξ₋ᵢ − d(P̃, P*)]. Flooding pays, even with worse data:

    >>> round(pooled_gain_with_volume(0.2, 0.9, 0.05, honest=0.1, lying=0.3), 3)
    0.095
    """
    return max((1 - share) * (others_xi + honest) + (1 - lying_share) * (others_xi - lying), 0.0)


def trusted_gain(*, honest: float, lying: float) -> float:
    """Corollary 3: under `trusted` the gain is exactly d(P, P*) − d(P̃, P*), so worse data never pays.

    >>> round(trusted_gain(honest=0.1, lying=0.3), 3)
    -0.2
    """
    return honest - lying


def gain_within(kappa: float, share: float = 0.0) -> float:
    """Propositions 4 and 5: a lie with d(P, P̃) ≤ κ, even one that polishes the data, gains at most κ(1 − ω).

    ω is the vendor's share of the reference, which is 0 under `trusted`.

    >>> gain_within(0.1), gain_within(0.1, share=0.5)
    (0.1, 0.05)
    """
    return kappa * (1 - share)


def break_even_xi(gap: float, share: float) -> float:
    """Return the ξ₋ᵢ at which Corollary 1's γ equals the gap to the next rank.

    >>> round(pooled_gain(0.2, break_even_xi(0.03, 0.2)), 3)
    0.03
    """
    return gap / (2 * (1 - share))
