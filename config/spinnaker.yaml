# For spinnaker_camera_driver: the camera's node behind each parameter, in the order of setting.
# The driver's own file for the Blackfly S has no way to turn gamma off.
parameters:
  - {name: pixel_format, type: enum, node: ImageFormatControl/PixelFormat}
  - {name: reset_offset_x, type: int, node: ImageFormatControl/OffsetX}
  - {name: reset_offset_y, type: int, node: ImageFormatControl/OffsetY}
  - {name: binning_x, type: int, node: ImageFormatControl/BinningHorizontal}
  - {name: binning_y, type: int, node: ImageFormatControl/BinningVertical}
  - {name: image_width, type: int, node: ImageFormatControl/Width}
  - {name: image_height, type: int, node: ImageFormatControl/Height}
  - {name: offset_x, type: int, node: ImageFormatControl/OffsetX}
  - {name: offset_y, type: int, node: ImageFormatControl/OffsetY}
  - {name: gain_auto, type: enum, node: AnalogControl/GainAuto}
  - {name: gain, type: float, node: AnalogControl/Gain}
  - {name: gamma_enable, type: bool, node: AnalogControl/GammaEnable}
  - {name: exposure_auto, type: enum, node: AcquisitionControl/ExposureAuto}
  - {name: exposure_time, type: float, node: AcquisitionControl/ExposureTime}
  - {name: frame_rate_enable, type: bool, node: AcquisitionControl/AcquisitionFrameRateEnable}
  - {name: frame_rate, type: float, node: AcquisitionControl/AcquisitionFrameRate}
  - {name: trigger_mode, type: enum, node: AcquisitionControl/TriggerMode}
  - {name: chunk_mode_active, type: bool, node: ChunkDataControl/ChunkModeActive}
  - {name: chunk_selector_timestamp, type: enum, node: ChunkDataControl/ChunkSelector}
  - {name: chunk_enable_timestamp, type: bool, node: ChunkDataControl/ChunkEnable}
