from stimuli import *
