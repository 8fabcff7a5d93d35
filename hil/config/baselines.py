"""The `pid` and `lqr` sections. `tools/tune_baselines.py` computed their defaults."""

from pydantic import Field

from hil.config.section import NonNegative, Positive, Section


class PidSettings(Section):
    """A null setting is derived from the configured plant."""

    kp: NonNegative | None = Field(None, description="N/m")
    ki: NonNegative | None = Field(None, description="N/(m s)")
    kd: NonNegative | None = Field(None, description="N s/m, on the measured velocity")
    band: Positive | None = Field(None, description="m; the integrator's input is clamped to this magnitude")
    lead: NonNegative | None = Field(
        None,
        description="s; the integrator's input is the error extrapolated by this time, to avoid windup",
    )


class LqrSettings(Section):
    """Cost weights relative to a force weight of 1, normalized by the rig's characteristic scales."""

    error_weight: Positive = Field(0.1, description="weight of the squared error")
    velocity_weight: NonNegative = Field(0.00761, description="weight of the squared velocity error")
    integral_weight: Positive = Field(0.00926, description="weight of the squared integral of the error")
    band: Positive = Field(0.171, description="as pid.band, in units of the rig's characteristic length")
    lead: NonNegative = Field(1.25, description="as pid.lead, in units of the rig's characteristic time")
