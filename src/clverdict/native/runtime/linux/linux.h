/* What the Linux modules share. */
#pragma once

/* Moves a descriptor. The low ones are left to the application, and 0 to 2 even if it closed them. */
int out_of_the_way(int descriptor);
